# CoAP, on one UDP flow or TCP connection.
initial: start
states:
  start:
  waiting:
    transitions:
      # An empty acknowledgement promises a separate response.
      - {message: Empty, by: server, when: {type: ACK}, to: acknowledged}
      - {message: Continue, by: server, to: in_blocks}
      - {message: Content, by: server, when: {block2.option.value.more: 1}, to: in_blocks}
      - {message: Content, by: server, when: {observe.option.delta: [0, 1, 2, 3, 4, 5, 6]}, to: observing}
      - {message: [CSM, Ping, Pong], by: server}
      - {message: [Release, Abort], to: released}
      - {message: '*', by: server, to: answered}
  acknowledged:
    transitions:
      - {message: Content, by: server, when: {observe.option.delta: [0, 1, 2, 3, 4, 5, 6]}, to: observing}
      - {message: '*', by: server, to: answered}
  in_blocks:
  observing:
    transitions:
      - {message: Content, by: server}
      - {message: Empty, by: client, when: {type: RST}, to: answered}
  answered:
  released:
transitions:
  - {message: [GET, POST, PUT, DELETE, FETCH, PATCH, iPATCH], by: client, to: waiting}
  - {message: [Release, Abort], to: released}
  - {message: [Empty, CSM, Ping, Pong]}
  # Requests may be sent in a row, so further responses may follow the first.
  - {message: '*', by: server}
