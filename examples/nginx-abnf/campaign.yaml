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
            gzip on;
            gzip_min_length 1;
        }
    }
format: http.abnf#request:response

clients:
  - name: get ranges
    run: curl -q -sSf --noproxy '*' -r 0-1,3-8 -b theme=dark http://127.0.0.1:{port}/index.html?lang=en
  - name: get if changed
    run: >-
      curl -q -sSf --noproxy '*' --compressed -H 'If-Modified-Since: Sun, 06 Nov 1994 08:49:37 GMT'
      http://127.0.0.1:{port}/index.html
