# Modbus, on one TCP connection. Requests may be sent in a row.
initial: start
states:
  start:
    transitions:
      - {message: '*', by: client, to: waiting}
  waiting:
    transitions: &answers
      - {message: '*', by: client, to: waiting}
      - {message: exception, by: server, to: refused}
      - {message: '*', by: server, to: answered}
  answered:
    transitions: *answers
  refused:
    transitions: *answers
