# Locker, on one connection: a log-in, and then requests that carry its token.
initial: start
states:
  start:
    transitions:
      - {message: LOGIN, by: client, to: logging_in}
  logging_in:
    transitions:
      - {message: WELCOME, by: server, to: logged_in}
      - {message: ERROR, by: server, to: start}
  logged_in:
    transitions:
      - {message: [LIST, READ, SEARCH, SET, RESERVE], by: client}
      - {message: [DATA, DONE, ERROR], by: server}
