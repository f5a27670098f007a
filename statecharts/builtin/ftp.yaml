# FTP on one connection. A data channel stays in `start`.
initial: start
variables: {admitted: false}
states:
  start:
    transitions:
      - {message: reply, by: server, when: {code: 220}, to: greeted}
  greeted: {}
  need_password: {}
  logged_in:
    transitions:
      - {message: [PORT, EPRT], by: client, to: data_ready}
      - {message: reply, by: server, when: {code: [227, 229]}, to: data_ready}
      - {message: RNFR, by: client, to: renaming}
  data_ready:
    transitions:
      - {message: reply, by: server, when: {code: [125, 150]}, to: transferring}
      - {message: reply, by: server, when: {code: 425}, to: logged_in}
  transferring:
    transitions:
      - {message: reply, by: server, when: {code: [225, 226, 250, 425, 426, 451, 452, 550, 551, 552]}, to: logged_in}
  renaming:
    transitions:
      - {message: reply, by: server, when: {code: 350}}
      - {message: reply, by: server, to: logged_in}
  closed: {final: true}
transitions:
  - {message: reply, by: server, when: {code: [221, 421]}, to: closed}
  - {message: reply, by: server, when: {code: [331, 332]}, to: need_password}
  - {message: reply, by: server, when: {code: [230, 232]}, to: logged_in, do: admitted = true}
  - {message: reply, by: server, when: {code: [220, 530]}, to: greeted}
  - {message: '*', unless: {command: [CWD, DELE, LIST, MKD, RETR, RNFR, SIZE, STOR]}}
  - {message: [CWD, DELE, LIST, MKD, RETR, RNFR, SIZE, STOR], by: client, if: admitted}
accepted:
  - {message: reply, when: {code: [125, 150, 213, 250, 257, 350]}}
