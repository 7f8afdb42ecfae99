"""The processor's name where CPUID gives none. Runs on tfdoctor's own Python, in a child because it can hang."""

from .channel import Channel


def main(channel: Channel) -> None:
    import cpuinfo

    channel.stage("name", lambda: cpuinfo.get_cpu_info().get("brand_raw", ""))
