target: nginx -e stderr -p {dir} -c {dir}/nginx.conf
connect: tls://127.0.0.1:{port}
files:
  www/index.html: |
    <p>Hello.</p>
  nginx.conf: |
    daemon off;
    master_process off;
    pid nginx.pid;
    events {}
    http {
        access_log off;
        client_body_temp_path body;
        fastcgi_temp_path fastcgi;
        proxy_temp_path proxy;
        scgi_temp_path scgi;
        uwsgi_temp_path uwsgi;
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_certificate {cert};
        ssl_certificate_key {key};
        server {
            listen 127.0.0.1:{port} ssl default_server;
            ssl_reject_handshake on;
        }
        server {
            listen 127.0.0.1:{port} ssl;
            server_name shop.test;
            root www;
        }
    }
format: http

clients:
  - name: get by name
    run: >-
      curl -q -sSf --noproxy '*' --cacert {ca} --resolve shop.test:{port}:127.0.0.1 -r 3-8
      https://shop.test:{port}/index.html?lang=en
