/** Stand-ins for the public images of httpd, Tomcat, Jetty, Go and the node exporter. */
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { digest } from './digest.ts';
import type { Image } from './image-cache.ts';
import { type ImageSpec, programImage } from './images.ts';
import { run, tools } from './run.ts';
import { CACHE_DIR, ROOT } from './settings.ts';

const TOMCAT = '/usr/share/tomcat10';
const JETTY = '/usr/share/jetty9';

/** Debian calls the program apache2, and keeps its modules in another folder. */
export async function httpdImage(): Promise<Image> {
  await tools('apache2');
  const modules = ['mpm_event', 'authz_core', 'dir', 'ssl'].map((name) => `/usr/lib/apache2/modules/mod_${name}.so`);
  const start = `#!/bin/sh
exec apache2 -DFOREGROUND -d /usr/lib/apache2 -C 'PidFile /tmp/httpd.pid' -f /usr/local/apache2/conf/httpd.conf
`;
  return programImage({
    name: 'httpd',
    programs: ['apache2'],
    paths: [...modules, await libgcc()],
    files: { '/usr/local/bin/httpd-foreground': start, '/usr/local/apache2/htdocs/index.html': 'It works!\n' },
    users: { 'www-data': 33 },
    config: { Cmd: ['httpd-foreground'], StopSignal: 'SIGWINCH' },
  });
}

/** glibc loads it only when a thread ends, so ldd does not list it. */
async function libgcc(): Promise<string> {
  return /\/\S+\/libgcc_s\.so\.1$/m.exec(await run(['/sbin/ldconfig', '-p']))?.[0] ?? '';
}

/** What to add to an image with Java. Debian keeps Tomcat's configuration apart from its home. */
export async function tomcatSpec(): Promise<ImageSpec> {
  await tools(`${TOMCAT}/bin/catalina.sh`);
  const start = `#!/bin/sh -e
mkdir -p /tmp/base/temp; cp -r ${TOMCAT}/etc /tmp/base/conf
# The jars hold nothing to scan for, and a scan takes most of the start.
printf '\\ntomcat.util.scan.StandardJarScanFilter.jarsToSkip=*.jar\\n' >> /tmp/base/conf/catalina.properties
rm /tmp/base/conf/logging.properties
CATALINA_BASE=/tmp/base JRE_HOME=$(dirname "$(dirname "$(realpath /usr/local/bin/java)")") CATALINA_OPTS=-Xmx96m exec sh ${TOMCAT}/bin/catalina.sh "$@"
`;
  return { name: 'tomcat', paths: [TOMCAT], files: { '/usr/local/bin/catalina.sh': start } };
}

/** Debian has only Jetty 9, in which the module for web apps has another name. */
export async function jettySpec(): Promise<ImageSpec> {
  await tools(`${JETTY}/bin/jetty.sh`);
  const paths = ['start.jar', 'etc', 'lib', 'modules'].map((name) => join(JETTY, name));
  const files = { '/var/lib/jetty/modules/ee10-deploy.mod': '[depend]\ndeploy\n' };
  return { name: 'jetty', paths, files, env: { JETTY_HOME: JETTY } };
}

/** The example's source is compiled here, since the toolchain would make an image of half a gigabyte. */
export async function goImage(): Promise<Image> {
  const [configMap] = parseAllDocuments(readFileSync(join(ROOT, 'examples/go/go.yaml'), 'utf8'));
  const source = String(configMap?.getIn(['data', 'main.go']));
  const folder = join(CACHE_DIR, `go-example-${digest(source)}`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'main.go'), source);
  const server = join(folder, 'server');
  const env = { GOCACHE: join(CACHE_DIR, 'go-build'), GOPATH: join(folder, 'path') };
  await run([...(await tools('go')), 'build', '-o', server, join(folder, 'main.go')], { env });
  return programImage({ name: 'go', paths: [server], files: { '/usr/local/bin/go': `#!/bin/sh\nexec ${server}\n` } });
}

export function nodeExporterImage(): Promise<Image> {
  const files = { '/usr/local/bin/node_exporter': '#!/bin/sh\nexec prometheus-node-exporter "$@"\n' };
  return programImage({ name: 'node-exporter', programs: ['prometheus-node-exporter'], files });
}
