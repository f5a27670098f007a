target: ./controller {port}
files:
  mosquitto.conf: |
    listener {port} 127.0.0.1
    allow_anonymous true
    set_tcp_nodelay true

system:
  broker: mosquitto -c {dir}/mosquitto.conf
  # The controller has no timers, and neither it nor the broker holds a message back.
  speed: max
  quiet: 10ms
  # A day in a second, so that the example is quick.
  duration: 1s
  sensors:
    - name: hall
      topic: home/hall/climate
      every: 25ms
      measurements:
        temperature: {type: float, min: 18, max: 22, step: 0.3, start: 18, pattern: cycle}
        humidity: {type: integer, min: 30, max: 70}
    - name: window
      topic: home/hall/window
      every: 250ms
      report: plain
      measurements:
        state: {type: enum, values: [shut, shut, open, shut]}
  actuators: [home/+/valve, home/alarm]
  disturbances:
    - kind: stuck
      sensor: hall
      measurement: temperature
      expect: {topic: home/alarm, payload: stuck, within: 500ms}
    - kind: out-of-range
      sensor: hall
      measurement: temperature
      value: 850
      never: {topic: home/alarm}
    - {kind: invalid, sensor: hall, measurement: temperature}
    - {kind: flood, sensor: window}
    - {kind: gateway-down, sensor: window}

# Leave this out, and the payloads get the test logic for fields too.
tests:
  - algorithms: [disturbances]
