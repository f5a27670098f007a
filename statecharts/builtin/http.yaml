# HTTP/1.1 on one connection, with the upgrade to WebSocket. A pipelined request finds it still `waiting`.
initial: start
states:
  start:
    transitions:
      - {message: [blank, unparsed]}
      - {message: CONNECT, by: client, to: connecting}
      - {message: '*', by: client, to: waiting}
      - {message: response, by: server}
  waiting:
    transitions:
      - {message: response, by: server, when: {status: 101}, to: upgraded}
      - {message: response, by: server, when: {status: [100, 102, 103]}}
      - {message: response, by: server, to: answered}
      - {message: '*', by: client}
  answered:
    transitions:
      - {message: [blank, unparsed]}
      - {message: CONNECT, by: client, to: connecting}
      - {message: '*', by: client, to: waiting}
      - {message: response, by: server, when: {status: 101}, to: upgraded}
      - {message: response, by: server}
  connecting:
    transitions:
      - {message: response, by: server, when: {status: 200}, to: upgraded}
      - {message: response, by: server, to: answered}
  upgraded:
    transitions:
      - {message: [text, binary, continuation, ping, pong, tunnel]}
      - {message: close, to: closing}
  closing:
    transitions:
      - {message: close, to: closed}
      - {message: [text, binary, continuation, ping, pong]}
  closed: {final: true}
