# Fuzzes Locker, the faulty daemon inside midfuzz. Add --mended to the target's words, and nothing fails.
target: [MIDFUZZ, demo-daemon, "{port}"]
clients:
  - name: locker
    run:
      - [MIDFUZZ, demo-client, "{port}"]
format: locker.mfdl
statechart: locker-chart.yaml

# Each log-in hands out a new token, so a replayed request must carry the new one.
bindings:
  - from: WELCOME.token
    to: [LIST.token, READ.token, SEARCH.token, SET.token, RESERVE.token]

# No client may see a file outside the shared folder, such as /proc/version.
fail_on:
  replies: ['Linux version \d']

report:
  product: Locker
requirements:
  - text: No message from a client that has not logged in stops the server.
    property: availability
    control: preventive
    tests: [{state: start}]
  - text: No request of a logged-in client stops the server or exhausts its memory.
    property: availability
    control: preventive
    tests: [{state: logged_in}]
    broken_by: [crash, hang, resource]
  - text: No file outside the shared folder is served.
    property: confidentiality
    control: preventive
    tests: [{message: READ}]
    broken_by: protocol
  - text: A request with a wrong checksum does no harm.
    property: integrity
    control: detective
    tests: [{algorithms: checksum}]

timeouts:
  hang: 500ms
limits:
  memory: 32MB

# The plan takes turns over all fields, so its start is enough here. Leave this out to run all of it.
cases: 1200
