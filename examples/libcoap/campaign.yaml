target: coap-server-notls -A 127.0.0.1 -p {port}
connect: udp://127.0.0.1:{port}
format: coap

clients:
  - name: discover
    run: coap-client-notls -m get coap://127.0.0.1:{port}/.well-known/core?rt=ticks
  - name: store
    run: coap-client-notls -m put -t text/plain -e hello coap://127.0.0.1:{port}/example_data
