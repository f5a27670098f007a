# MQTT 3.1, 3.1.1 and 5, on one connection.
initial: start
states:
  start:
    transitions:
      - {message: CONNECT, by: client, to: connecting}
  connecting:
    transitions:
      - {message: CONNACK, by: server, when: {return_code: 0}, to: connected}
      - {message: CONNACK, by: server, when: {reason_code: 0}, to: connected}
      - {message: CONNACK, by: server, to: refused}
      - {message: AUTH}
      # A client need not wait for CONNACK, and the server still owes it one.
      - {message: [PUBLISH, SUBSCRIBE, UNSUBSCRIBE, PINGREQ], by: client}
      - {message: DISCONNECT, by: client, to: disconnected}
  connected:
    transitions:
      - {message: [PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP, AUTH]}
      - {message: [SUBSCRIBE, UNSUBSCRIBE, PINGREQ], by: client}
      - {message: [SUBACK, UNSUBACK, PINGRESP], by: server}
      - {message: DISCONNECT, to: disconnected}
  refused: {final: true}
  disconnected: {final: true}
accepted:
  - {request: CONNECT, message: CONNACK, when: {return_code: 0}}
  - {request: CONNECT, message: CONNACK, when: {reason_code: 0}}
  - {request: PUBLISH, message: [PUBACK, PUBREC]}
  - {request: SUBSCRIBE, message: SUBACK}
  - {request: UNSUBSCRIBE, message: UNSUBACK}
