# WebSocket on one connection. In `fragmented` the client has begun a message and not ended it.
initial: start
states:
  start:
    transitions:
      - {message: GET, by: client, to: connecting}
  connecting:
    transitions:
      - {message: response, by: server, when: {status: 101}, to: open}
      - {message: response, by: server, to: start}
  open:
    transitions:
      - {message: [text, binary], by: client, when: {fin: 0}, to: fragmented}
      - {message: [text, binary, ping, pong]}
      - {message: continuation, by: server}
      - {message: close, to: closing}
  fragmented:
    transitions:
      - {message: continuation, by: client, when: {fin: 1}, to: open}
      - {message: [continuation, ping, pong]}
      - {message: [text, binary], by: server}
      - {message: close, to: closing}
  closing:
    transitions:
      - {message: close, to: closed}
      - {message: [text, binary, continuation, ping, pong]}
  closed: {final: true}
