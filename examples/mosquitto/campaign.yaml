target: mosquitto -c {dir}/mosquitto.conf
files:
  mosquitto.conf: |
    listener {port} 127.0.0.1
    allow_anonymous true
    persistence false
format: mqtt

clients:
  - name: publish to a subscriber
    background:
      - mosquitto_sub -h 127.0.0.1 -p {port} -i listener -t 'sensors/#' -q 1
    run: mosquitto_pub -h 127.0.0.1 -p {port} -i sensor -t sensors/hall -m 21.5 -q 1
  - name: publish with MQTT 5
    run: >-
      mosquitto_pub -h 127.0.0.1 -p {port} -V 5 -t sensors/door -m open -q 2
      --will-topic sensors/gone --will-payload door
      -D publish user-property unit state -D publish content-type text/plain
