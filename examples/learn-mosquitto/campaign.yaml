target: mosquitto -c {dir}/mosquitto.conf
files:
  mosquitto.conf: |
    listener {port} 127.0.0.1
    allow_anonymous true
    persistence false
format: mqtt

clients:
  - name: subscribe and leave
    run: mosquitto_sub -h 127.0.0.1 -p {port} -i listener -t hall -q 0 -E
  - name: publish exactly once
    run: mosquitto_pub -h 127.0.0.1 -p {port} -i sensor -t hall -m 21.5 -q 2
