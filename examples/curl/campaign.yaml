# The client is the target, and nginx's replies are what is changed.
target: curl -qsS --noproxy '*' --compressed --cookie-jar {dir}/cookies -o {dir}/body http://127.0.0.1:{port}/
server: nginx -e stderr -p {dir} -c nginx.conf
files:
  nginx.conf: |
    daemon off;
    master_process off;
    pid nginx.pid;
    events {}
    http {
        access_log off;
        client_body_temp_path body-temp;
        proxy_temp_path proxy-temp;
        fastcgi_temp_path fastcgi-temp;
        uwsgi_temp_path uwsgi-temp;
        scgi_temp_path scgi-temp;
        server {
            listen 127.0.0.1:{port};
            default_type application/json;
            gzip on;
            gzip_types application/json;
            add_header Set-Cookie "visit=1; Path=/; Max-Age=60";
            return 200 '{"greeting": "hello", "numbers": [1, 2, 3]}';
        }
    }
format: http
