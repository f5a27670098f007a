target: pngcheck -t {file}
format: png

# A producer: its file is caught on the way to the target.
client:
  name: ramp
  run: sh -c 'pgmramp -lr 16 16 | pnmtopng -gamma 0.45 -text comments.txt -modtime "2020-01-01 00:00:00" > "$0"' {file}
