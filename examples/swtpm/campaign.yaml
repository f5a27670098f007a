# tpm2-tools finds the control channel at the next port by itself, so midfuzz stands at both.
target: >-
  swtpm socket --tpm2 --tpmstate dir={dir} --flags not-need-init,startup-clear
  --server type=tcp,port={port},bindaddr=127.0.0.1 --ctrl type=tcp,port={port+1},bindaddr=127.0.0.1
format: tpm2

clients:
  - name: random
    run: tpm2_getrandom -T swtpm:host=127.0.0.1,port={port} --hex 8
  - name: read a register
    run: tpm2_pcrread -T swtpm:host=127.0.0.1,port={port} sha256:0
