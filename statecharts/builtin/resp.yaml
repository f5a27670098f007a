# Redis on one connection: the modes in which commands mean something else.
initial: ready
states:
  ready:
    transitions:
      - {message: MULTI, by: client, to: transaction}
      - {message: [SUBSCRIBE, PSUBSCRIBE, SSUBSCRIBE], by: client, to: subscribed}
      - {message: MONITOR, by: client, to: monitoring}
  transaction:
    transitions:
      - {message: [EXEC, DISCARD], by: client, to: ready}
  subscribed:
    transitions:
      # With no channel named, it leaves them all.
      - {message: [UNSUBSCRIBE, PUNSUBSCRIBE, SUNSUBSCRIBE], by: client, when: {count: 1}, to: ready}
  monitoring:
    transitions:
      - {message: simple, by: server}
  closing:
    transitions:
      - {message: simple, by: server, to: closed}
  closed: {final: true}
transitions:
  - {message: RESET, by: client, to: ready}
  - {message: QUIT, by: client, to: closing}
  - {message: '*'}
