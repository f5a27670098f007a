target: python3 -S bank.py serve {port}
client: python3 -S bank.py pay {port}
format: bank.mfdl
plugins:
  - python3 sign.py
  - python3 accounts.py
  - jq --unbuffered --compact-output --from-file balance.jq
tests:
  - {field: account, algorithms: [accounts]}
  - {field: amount, algorithms: [number]}
timeouts: {settle: 100ms}
