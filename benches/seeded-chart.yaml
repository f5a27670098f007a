# The states of tests/programs/seeded.c, as its client sees them. It forbids nothing.
initial: start
states:
  start:
    transitions:
      - {message: MORE, by: server, to: named}
  named:
    transitions:
      - {message: WELCOME, by: server, to: member}
  member: {}
  selected: {}
  reading: {}
  changed: {}
  marked: {}
transitions:
  - {message: [SELECT, EXPUNGE], by: client, to: selected}
  - {message: [FETCH, AGAIN, SEARCH], by: client, to: reading}
  - {message: [APPEND, MOVE, SORT, FLAG, UNDELETE], by: client, to: changed}
  - {message: DELETE, by: client, to: marked}
  - {message: '*'}
