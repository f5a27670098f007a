# The scenarios of scripts/bench-anomalies: these sessions with tests/programs/seeded.c, and the cases made from them.
target: ./seeded {port}
format: lines
statechart: seeded-chart.yaml
anomalies: {traces: true}
skip_known_faults: false
feedback: none
timeouts: {settle: 10ms}
tests:
  - message: SELECT
  - message: APPEND
  - message: FETCH
  - message: AGAIN
  - message: DELETE
  - message: UNDELETE
  - message: EXPUNGE
  - message: SEARCH
  - message: SORT
  - message: MOVE
  - message: FLAG
  - message: QUOTA
clients:
  - ./client {port} tolerant 'USER ann' 'PASS secret' 'SELECT inbox' 'APPEND hello 120' 'APPEND minutes 900' 'FETCH 1'
    'FLAG 1 seen' 'SEARCH min' SORT AGAIN STATUS QUIT
  - ./client {port} tolerant 'USER bob' 'PASS secret' 'SELECT inbox' 'APPEND one 10' 'APPEND two 20' 'APPEND three 30'
    'DELETE 1' 'DELETE 3' 'SEARCH two' EXPUNGE 'FETCH 1' AGAIN QUIT
  - ./client {port} tolerant 'USER eve' 'PASS secret' 'QUOTA 5000' 'SELECT sent' 'APPEND report 3000' 'APPEND note 40'
    'DELETE 2' 'MOVE 1 trash' 'UNDELETE 1' 'SELECT trash' 'FETCH 1' STATUS QUIT
  - ./client {port} tolerant 'USER joe' 'PASS wrong' 'PASS secret' 'SELECT inbox' 'APPEND draft 70' 'APPEND plan 50'
    'FLAG 2 draft' 'FETCH 2' AGAIN 'DELETE 2' EXPUNGE 'SEARCH plan' 'FETCH 1' SORT QUIT
