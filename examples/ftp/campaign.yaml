target: vsftpd {dir}/vsftpd.conf
files:
  vsftpd.conf: |
    listen=YES
    listen_address=127.0.0.1
    listen_port={port}
    background=NO
    run_as_launching_user=YES
    seccomp_sandbox=NO
    anonymous_enable=YES
    anon_root={dir}/public
    write_enable=YES
    anon_upload_enable=YES
    anon_other_write_enable=YES
    anon_world_readable_only=NO
    delay_failed_login=0
    accept_timeout=1
    connect_timeout=1
    vsftpd_log_file=/dev/null
  public/hello.txt: |
    Hello over the data channel.
format: ftp

clients:
  - name: passive download
    run: curl -qsS --noproxy '*' ftp://127.0.0.1:{port}/hello.txt
  - name: active upload
    run: curl -qsS --noproxy '*' -P 127.0.0.1 -T README.md ftp://127.0.0.1:{port}/upload.txt
