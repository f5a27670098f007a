# DNS, on one UDP flow or TCP connection.
initial: start
states:
  start:
  waiting:
    transitions:
      - {message: response, by: server, to: answered}
  answered:
    transitions:
      # Queries may be sent in a row, and a zone transfer takes many responses.
      - {message: response, by: server}
transitions:
  - {message: query, by: client, to: waiting}
