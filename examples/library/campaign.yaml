folder: ../plugins
target: python3 -S bank.py serve {port} scrambled
client: python3 -S bank.py pay {port} scrambled
connect: scrambled+tcp://127.0.0.1:{port}
format: bank.mfdl
tests:
  - {field: account, algorithms: [accounts]}
  - {field: amount, algorithms: [number]}
timeouts: {settle: 100ms}
