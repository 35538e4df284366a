/** What a memory cgroup would charge the sidecar's container, from /proc, since these clusters have no cgroups. */
import { readdirSync, readFileSync, statfsSync } from 'node:fs';

const VOLUMES = ['/var/run/podtls', '/podtls/state'];
/** A tmpfs inode and its dentry, which the kernel charges too. */
const INODE_BYTES = 1024;
const TICKS_PER_SECOND = 100;

/** Samples until `stop`. Memory is in MiB. Node's own code is left out: those pages are shared and reclaimable. */
export function watchSidecar(podUid: string) {
  const peak: Record<string, number> = { sidecar: 0, probe: 0, volumes: 0, total: 0, cpuSeconds: 0 };
  const sample = () => {
    const now = { sidecar: 0, probe: 0, volumes: 0, cpuSeconds: 0 };
    for (const pid of readdirSync('/proc').filter((name) => /^\d+$/.test(name))) {
      try {
        const role = /\/app\/(sidecar|probe)\.cjs/.exec(proc(pid, 'cmdline'))?.[1];
        if (!role || !proc(pid, 'mountinfo').includes(podUid)) continue;
        now[role === 'probe' ? 'probe' : 'sidecar'] += privateMiB(pid);
        if (role === 'sidecar') Object.assign(now, { volumes: volumesMiB(pid), cpuSeconds: cpuSeconds(pid) });
      } catch {
        // The process has ended.
      }
    }
    const total = now.sidecar + now.probe + now.volumes;
    for (const [key, value] of Object.entries({ ...now, total }))
      peak[key] = Math.max(peak[key] ?? 0, +value.toFixed(1));
  };
  const timer = setInterval(sample, 100).unref();
  return {
    stop() {
      clearInterval(timer);
      sample();
      return peak;
    },
  };
}

function proc(pid: string, file: string): string {
  return readFileSync(`/proc/${pid}/${file}`, 'utf8');
}

/** From the high-water mark, so that no peak slips between two samples. */
function privateMiB(pid: string): number {
  const status = proc(pid, 'status');
  const kiB = (field: string) => Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1] ?? 0);
  return (kiB('VmHWM') - kiB('RssFile') + kiB('VmPTE')) / 1024;
}

function volumesMiB(pid: string): number {
  const volumes = VOLUMES.map((path) => statfsSync(`/proc/${pid}/root${path}`));
  const bytes = volumes.map((fs) => (fs.blocks - fs.bfree) * fs.bsize + (fs.files - fs.ffree) * INODE_BYTES);
  return bytes.reduce((a, b) => a + b) / 2 ** 20;
}

function cpuSeconds(pid: string): number {
  const fields = proc(pid, 'stat').replace(/.*\) /, '').split(' ');
  return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
}
