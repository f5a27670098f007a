# TPM 2.0, on one connection: a command, and then its response.
initial: start
states:
  start:
    transitions:
      - {message: '*', by: client, to: executing}
  executing:
    transitions:
      - {message: error, by: server, to: failed}
      - {message: '*', by: server, to: done}
  done:
    transitions:
      - {message: '*', by: client, to: executing}
  failed:
    transitions:
      - {message: '*', by: client, to: executing}
