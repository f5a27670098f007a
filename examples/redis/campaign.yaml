target: redis-server {dir}/redis.conf
connect: unix://{socket}
files:
  redis.conf: |
    port 0
    unixsocket {socket}
    dir {dir}
    save ""
    # A changed message must not make it call out, load code, or stop because it was told to.
    rename-command REPLICAOF ""
    rename-command SLAVEOF ""
    rename-command MIGRATE ""
    rename-command CONFIG ""
    rename-command MODULE ""
    rename-command DEBUG ""
    rename-command SHUTDOWN ""
format: resp

clients:
  - name: set and get
    run:
      - redis-cli -s {socket} SET greeting hello EX 600
      - redis-cli -s {socket} GETRANGE greeting 1 3
  - name: a hash with RESP3
    run: redis-cli -s {socket} -3 HSET room name hall degrees 21
