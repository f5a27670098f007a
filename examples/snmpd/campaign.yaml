# The agent reads one file, keeps its state in {dir}, loads no MIB, and has nowhere to send a trap.
target: >-
  env MIBS= SNMP_PERSISTENT_DIR={dir} snmpd -f -Le -C -c {dir}/agent.conf -I -smux udp:127.0.0.1:{port}
files:
  agent.conf: |
    rocommunity public 127.0.0.1 .1.3.6.1.2.1.1
    createUser reader
    rouser reader noauth .1.3.6.1.2.1.1
    engineID example
    dontLogTCPWrappersConnects yes
connect: udp://127.0.0.1:{port}
format: snmp

clients:
  - name: version 1
    run: snmpget -m '' -r 0 -v 1 -c public 127.0.0.1:{port} 1.3.6.1.2.1.1.1.0
  - name: version 2c
    run: snmpget -m '' -r 0 -v 2c -c public 127.0.0.1:{port} 1.3.6.1.2.1.1.5.0 1.3.6.1.2.1.1.99.0
  - name: version 3
    run: snmpget -m '' -r 0 -v 3 -l noAuthNoPriv -u reader 127.0.0.1:{port} 1.3.6.1.2.1.1.1.0
