# SNMP, on one UDP flow or TCP connection.
initial: start
states:
  start:
  waiting:
    transitions:
      - {message: [Response, Encrypted], by: server, to: answered}
      # Version 3 starts with a request that fails, whose report names the engine.
      - {message: Report, by: server, to: reported}
  reported:
    transitions:
      - {message: [Response, Report, Encrypted], by: server}
  answered:
    transitions:
      # Requests may be sent in a row, or sent again.
      - {message: [Response, Report, Encrypted], by: server}
transitions:
  - {message: [GetRequest, GetNextRequest, GetBulkRequest, SetRequest, InformRequest, Encrypted], by: client, to: waiting}
  - {message: [Trap, TrapV2]}
