"""A Jetson's root folder, with shell scripts for NVIDIA's programs. Its state is in files."""

from pathlib import Path

ORIN_NX = ("nvidia,p3768-0000+p3767-0000", "nvidia,p3767-0000", "nvidia,tegra234")
NANO = ("nvidia,p3449-0000-b00+p3448-0000-b00", "nvidia,jetson-nano", "nvidia,tegra210")

MODES = """
# < POWER_MODEL ID=id_num NAME=mode_name >
< POWER_MODEL ID=0 NAME=MAXN >
TPC_POWER_GATING TPC_PG_MASK 240
< POWER_MODEL ID=1 NAME=MODE_10W >
TPC_POWER_GATING TPC_PG_MASK 252
< POWER_MODEL ID=3 NAME=MODE_25W >
TPC_POWER_GATING TPC_PG_MASK 240
< PM_CONFIG DEFAULT=0 >
"""
PROGRAMS = {
    "usr/sbin/nvpmodel": """
case $1 in
-q) echo "NV Power Mode: $(sed -n "s/.*ID=$(cat mode) NAME=\\(.*\\) >/\\1/p" etc/nvpmodel.conf)"
    cat mode ;;
-m) if [ -e needs-reboot ]; then
        echo "NVPM WARN: DO YOU WANT TO REBOOT NOW? enter YES/yes to confirm:"
        read answer && touch rebooted
        exit 234
    fi
    echo "$2" > mode; echo 729600 > floor; echo "mode $2" >> changes ;;
esac""",
    "usr/bin/jetson_clocks": """
case $1 in
--show) echo "cpu0:  Online=1 Governor=schedutil MinFreq=$(cat floor) MaxFreq=1984000"
    echo "EMC MinFreq=2133000000 MaxFreq=2133000000 CurrentFreq=2133000000 FreqOverride=0" ;;
--store) [ ! -e "$2" ] && cp floor "$2" ;;
--restore) cp "$2" floor; echo unlock >> changes ;;
*) echo 1984000 > floor; echo lock >> changes ;;
esac""",
    "usr/bin/tegrastats": "echo $$ > tegrastats.pid; while cat line; do sleep 0.02; done",
    "usr/bin/sudo": """
[ "$2" = -l ] && exec cat sudoers
shift; exec "$@" """,
}
IDLE = "RAM 1/2MB EMC_FREQ 2%@2000 GR3D_FREQ 0%@[305] tj@40C VDD_IN 5000mW/5000mW"


class Jetson:
    def __init__(self, root: Path, device_tree=ORIN_NX):
        self.root = root
        self.write(
            {
                "sys/firmware/devicetree/base/compatible": "\0".join(device_tree) + "\0",
                "proc/sys/kernel/random/boot_id": "first-boot",
                "etc/nv_tegra_release": "# R36 (release), REVISION: 4.3, GCID: 1",
                "etc/nvpmodel.conf": MODES,
                "mode": 0,
                "floor": 729600,
                "changes": "",
                "line": IDLE,
                "sudoers": "(root) NOPASSWD: ALL",
            }
        )
        for name, script in PROGRAMS.items():
            self.program(name, script)

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{content}" + "\n" * (path.name != "compatible"))

    def program(self, name, script):
        self.write({name: f"#!/bin/sh\ncd '{self.root}'\n{script}"})
        (self.root / name).chmod(0o755)

    def read(self, name):
        return (self.root / name).read_text().strip()

    @property
    def changes(self):
        return self.read("changes").splitlines()
