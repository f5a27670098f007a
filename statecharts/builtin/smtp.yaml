# SMTP on one connection. The envelope follows the client's commands, since a client may send them all at once.
initial: start
states:
  start:
    transitions:
      - {message: reply, by: server, when: {code: 220}, to: greeted}
  greeted: {}
  ready:
    transitions:
      - {message: MAIL, by: client, to: has_sender}
      - {message: AUTH, by: client, to: authenticating}
      - {message: STARTTLS, by: client, to: starting_tls}
  authenticating:
    transitions:
      - {message: reply, by: server, when: {code: 334}}
      - {message: reply, by: server, unless: {code: 421}, to: ready}
  starting_tls:
    transitions:
      - {message: reply, by: server, when: {code: 220}, to: greeted}
      - {message: reply, by: server, unless: {code: 421}, to: ready}
  has_sender:
    transitions:
      - {message: RCPT, by: client, to: has_recipient}
      - {message: RSET, by: client, to: ready}
  has_recipient:
    transitions:
      - {message: reply, by: server, when: {code: 354}, to: data}
      - {message: BDAT, by: client, when: {last.word: [' LAST', ' last']}, to: ready}
      - {message: RSET, by: client, to: ready}
  data:
    transitions:
      - {message: mail_data, by: client, to: ready}
  closed: {final: true}
transitions:
  - {message: reply, by: server, when: {code: [221, 421]}, to: closed}
  - {message: [HELO, EHLO, LHLO], by: client, to: ready}
  - {message: '*'}
