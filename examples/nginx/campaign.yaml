target: nginx -e stderr -p {dir} -c {dir}/nginx.conf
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
        server {
            listen 127.0.0.1:{port};
            root www;
            location /form { return 204; }
        }
    }
format: http

clients:
  - name: get a range
    run: curl -q -sSf --noproxy '*' -r 3-8 -b theme=dark http://127.0.0.1:{port}/index.html?lang=en
  - name: post in chunks
    run: >-
      curl -q -sSf --noproxy '*' -H 'Transfer-Encoding: chunked' --json '{"room": "hall", "degrees": 21}'
      http://127.0.0.1:{port}/form
