"""Inference beside the built-in formats: where it puts fields, and how much of mosquitto it reaches."""

import json
import os
import re
import struct
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PUBLISH = "mosquitto_pub -h 127.0.0.1 -p {port}"
MQTT = [
    f"{PUBLISH} -i sensor -t sensors/hall -m 21.5 -q 1",
    f"{PUBLISH} -i door -u guard -P secret -t sensors/door -m open -q 2 -r --will-topic gone --will-payload door",
    f"{PUBLISH} -V 5 -i lamp -t lamps/1 -m on -D publish user-property unit state -D publish content-type text/plain",
    "mosquitto_sub -h 127.0.0.1 -p {port} -i listener -t 'sensors/#' -t 'lamps/+' -q 1 -E",
]
QUERIES = ["www.example.test A", "example.test TXT", "example.test MX", "+noedns mail.example.test A", "-x 127.0.0.1"]
POLLS = ["-r 1 -c 4", "-r 100 -c 12", "-t 3 -r 7 -c 2", "-t 0 -r 20 -c 19", "-t 1 -r 3 -c 5"]
WRITES = ["-r 9 127.0.0.1 300", "-r 30 127.0.0.1 5 600 70", "-r 2 127.0.0.1 1 2 3 4 5", "-t 0 127.0.0.1 1 0 1 1"]
TOOLS = ["getrandom --hex 8", "getrandom --hex 20", "pcrread sha256:0,1", "hash --hex /etc/debian_version", "readclock"]
TOOLS += [f"pcrextend 16:sha256={'5ac3' * 16}", "pcrreset 16", "getcap handles-permanent"]
# A place is a flow, a sender, and an offset in all that the sender said.
Place = tuple[str, str, int]


def run(*words: str | Path, statuses: tuple[int, ...] = (0,)) -> str:
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode not in statuses:
        sys.exit(f"{words} ended with {done.returncode}:\n{done.stderr}")
    return done.stdout


def midfuzz(*words: str | Path) -> str:
    return run(os.environ["MIDFUZZ"], *words, statuses=(0, 1))


def campaign(target: str, clients: list[str]) -> list[str]:
    return ["--target", target, *(word for client in clients for word in ("--client", client))]


def campaigns(scratch: Path) -> dict[str, list[str]]:
    run("gcc", "-O2", "-Wall", "-Wextra", "-Werror", ROOT / "benches/modbus.c", "-lmodbus", "-o", scratch / "modbus")
    dnsmasq = "dnsmasq -d -C /dev/null -p {port} -a 127.0.0.1 -z --no-resolv --no-hosts --local=/127.in-addr.arpa/"
    dnsmasq += " --address=/example.test/127.0.0.1 --txt-record=example.test,hello -m example.test,mail.example.test"
    swtpm = "swtpm socket --tpm2 --tpmstate dir={dir} --flags not-need-init,startup-clear"
    swtpm += " --server type=tcp,port={port},bindaddr=127.0.0.1 --ctrl type=tcp,port={port+1},bindaddr=127.0.0.1"
    digs = [f"dig -r @127.0.0.1 -p {{port}} {query}" for query in QUERIES]
    polls = [f"mbpoll -1 -p {{port}} {words}" for words in [f"{poll} 127.0.0.1" for poll in POLLS] + WRITES]
    return {
        "mqtt": campaign("mosquitto -p {port}", MQTT),
        "dns": [*campaign(dnsmasq, digs), "--connect", "udp://127.0.0.1:{port}"],
        "modbus": campaign(f"{scratch}/modbus {{port}}", polls),
        "tpm2": campaign(swtpm, [f"tpm2_{tool} -T swtpm:host=127.0.0.1,port={{port}}" for tool in TOOLS]),
    }


def write_capture(recordings: Path, capture: Path) -> None:
    """What passed at the target's first address, as raw IP packets to and from port 7."""
    packets, port = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101)], 40000
    for file in sorted(recordings.glob("*.json")):
        channels: dict[int, tuple[int, bool, Counter[bool]]] = {}
        for event in json.loads(file.read_text())["events"]:
            what, is_reply = event["what"], event["by"] == "server"
            if "open" in what and what["open"]["endpoint"] == 0:
                port += 1
                channels[event["channel"]] = (port, what["open"]["framing"] == "stream", Counter())
            if "data" not in what or event["channel"] not in channels:
                continue
            data, (own, is_tcp, sent) = what["data"].encode().decode("unicode_escape"), channels[event["channel"]]
            body = struct.pack(">HH", *((7, own) if is_reply else (own, 7)))
            tcp = struct.pack(">IIHHI", sent[is_reply], sent[not is_reply], 0x5018, 65535, 0)
            body += (tcp if is_tcp else struct.pack(">HH", 8 + len(data), 0)) + data.encode("latin-1")
            sent[is_reply] += len(data)
            ip = struct.pack(">HHIBBH", 0x4500, 20 + len(body), 0, 64, 6 if is_tcp else 17, 0) + b"\x7f\0\0\x01" * 2
            packets.append(struct.pack("<IIII", 0, len(packets), 20 + len(body), 20 + len(body)) + ip + body)
    capture.write_bytes(b"".join(packets))


def places(described: str | Path, capture: Path, port: str) -> tuple[set[Place], set[Place], set[Place]]:
    """Where messages start, where fields start, and the last byte of each length or count that is not zero."""
    starts: set[Place] = set()
    fields: set[Place] = set()
    lengths: set[Place] = set()
    passed: Counter[tuple[str, str]] = Counter()
    flow, sender, start = "", "", 0
    for line in midfuzz("parse", "--format", described, capture, "--port", port).splitlines():
        if message := re.fullmatch(r"\S+ s, flow (\d+): .* from the (\w+), (\d+) bytes?", line):
            flow, sender, start = message[1], message[2], passed[message[1], message[2]]
            passed[flow, sender] += int(message[3])
            starts.add((flow, sender, start))
        elif field := re.match(r" *(\d+)  ((?:[0-9a-f]{2} )+)", line):
            fields.add((flow, sender, start + int(field[1])))
            if re.search(r" = [1-9]\d*  \((length|count)\)$", line):
                lengths.add((flow, sender, start + int(field[1]) + len(field[2]) // 3 - 1))
    return starts, fields, lengths


def compare(name: str, source: str, inferred: Path, capture: Path, port: str) -> None:
    (starts, *truths), (_, *guesses) = places(name, capture, port), places(inferred, capture, port)
    cells = [name, source, str(len(starts))]
    for truth, guess in ((truths[0] - starts, guesses[0] - starts), (truths[1], guesses[1])):
        cells += [f"{len(truth & guess) / max(len(whole), 1):.0%}" for whole in (guess, truth)]
    print(f"| {' | '.join(cells)} |", flush=True)


def fields(scratch: Path, captures: list[str]) -> None:
    print("| format | inferred from | messages | boundaries: precision | recall | lengths: precision | recall |")
    print("|---|---|---|---|---|---|---|")
    for name, flags in campaigns(scratch).items():
        folder, capture, passive = scratch / f"{name}-recorded", scratch / f"{name}.pcap", scratch / f"{name}.mfdl"
        midfuzz("record", *flags, "--format", "infer", "--out", folder)
        write_capture(folder / "recordings", capture)
        midfuzz("format", "infer", capture, "--port", "7", "-o", passive)
        compare(name, "the running daemon", folder / "draft/format.mfdl", capture, "7")
        compare(name, "one recording alone", passive, capture, "7")
    for name, file in (word.split("=", 1) for word in captures):
        port = re.findall(r'port="(\d+)"', midfuzz("format", "show", name))[0]
        midfuzz("format", "infer", file, "--port", port, "-o", scratch / "other.mfdl")
        compare(name, Path(file).name, scratch / "other.mfdl", Path(file), port)


def branches(scratch: Path, cases: str) -> None:
    daemon, reached = run(ROOT / "scripts/build-gcov", "mosquitto").strip(), {}
    print("| format | cases | branches reached |\n|---|---|---|")
    for described, bound in (("mqtt", ""), ("mqtt", cases), ("infer", cases), ("raw", cases)):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        flags = campaign(f"env GCOV_COUNTERS={folder}/counters {daemon} -p {{port}}", MQTT)
        flags += ["--format", described, "--writable", str(folder), "--out", f"{folder}-run"]
        midfuzz(*(["run", "--cases", bound] if bound else ["record"]), *flags)
        reached[described] = int(run(ROOT / "scripts/count-branches", daemon, folder / "counters").split()[0])
        print(f"| {described} | {bound or 0} | {reached[described]} |", flush=True)
    print(f"\nThe inferred format reaches {reached['infer'] / reached['mqtt']:.1%} of what the written one does.")
    sys.exit(reached["infer"] < 0.85 * reached["mqtt"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        match sys.argv[1:]:
            case ["fields", *given]:
                fields(Path(temporary), given)
            case ["branches", *given]:
                branches(Path(temporary), given[0] if given else "15000")
            case _:
                sys.exit("usage: scripts/bench-inference fields [FORMAT=CAPTURE...] | branches [CASES]")
