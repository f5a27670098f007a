# No upstream server and no hosts file: dnsmasq answers from its command line alone.
target: >-
  dnsmasq --no-daemon --conf-file=/dev/null --port={port} --listen-address=127.0.0.1 --bind-interfaces
  --no-resolv --no-hosts --address=/example.test/127.0.0.1 --txt-record=example.test,hello
connect: udp://127.0.0.1:{port}
format: dns

clients:
  - name: address
    run: dig -r @127.0.0.1 -p {port} +tries=1 www.example.test A
  - name: text with a client subnet
    run: dig -r @127.0.0.1 -p {port} +tries=1 +subnet=192.0.2.0/24 +ignore example.test TXT
