/** Images with a JVM: this machine's for the judges, and stand-ins for those of Temurin, Tomcat, Jetty and ZooKeeper. */
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Image } from './image-cache.ts';
import { droppingRoot, type ImageSpec, programImage } from './images.ts';
import { homeOf, tools } from './run.ts';

const STABLE_JAVA = `/usr/lib/jvm/java-25-openjdk-${process.arch.replace('x64', 'amd64')}`;
const JARS = '/usr/share/java';
const TOMCAT = '/usr/share/tomcat11';
const JETTY = '/usr/share/jetty12';

/** An image with a JVM, and whatever `spec` adds. */
export async function javaImage({ programs = [], paths = [], ...spec }: ImageSpec): Promise<Image> {
  const home = spec.debianStable ? STABLE_JAVA : await homeOf('java');
  return programImage({
    ...spec,
    programs: [join(home, 'bin/java'), ...programs],
    paths: [join(home, 'lib'), join(home, 'conf'), ...paths],
    // Halves the processor time of a JVM that lives for seconds.
    env: { JAVA_TOOL_OPTIONS: '-XX:TieredStopAtLevel=1 -XX:+UseSerialGC', ...spec.env },
  });
}

export function temurinImage(): Promise<Image> {
  return javaImage({ name: 'temurin', debianStable: true });
}

/** Debian keeps Tomcat's configuration apart from its home. */
export function tomcatImage(): Promise<Image> {
  const start = `#!/bin/sh -e
mkdir -p /tmp/base/temp; cp -r ${TOMCAT}/etc /tmp/base/conf
# The jars hold nothing to scan for, and a scan takes most of the start.
printf '\\ntomcat.util.scan.StandardJarScanFilter.jarsToSkip=*.jar\\n' >> /tmp/base/conf/catalina.properties
rm /tmp/base/conf/logging.properties
CATALINA_BASE=/tmp/base JRE_HOME=${STABLE_JAVA} CATALINA_OPTS=-Xmx96m exec sh ${TOMCAT}/bin/catalina.sh "$@"
`;
  const files = { '/usr/local/bin/catalina.sh': start };
  return javaImage({ name: 'tomcat', debianStable: true, paths: [TOMCAT], files });
}

export function jettyImage(): Promise<Image> {
  // Debian's modules name versions of these that Debian does not ship.
  const missing = ['slf4j-api.jar', 'tomcat11-servlet-api.jar'].map((name) => join(JARS, name));
  return javaImage({
    name: 'jetty',
    debianStable: true,
    paths: [...['start.jar', 'etc', 'lib', 'modules'].map((name) => join(JETTY, name)), ...missing],
    writable: ['/var/lib/jetty'],
    users: { jetty: 999 },
    env: { JETTY_HOME: JETTY, JDK_JAVA_OPTIONS: `-Xbootclasspath/a:${missing.join(':')}` },
    config: { User: 'jetty' },
  });
}

export async function zookeeperImage(): Promise<Image> {
  const [stable = ''] = await tools('debian-stable');
  const needed = /^(zookeeper|netty-|slf4j-(api|simple)|metrics-core|snappy-java|commons-(cli|io))\D*\.jar$/;
  const jars = readdirSync(join(stable, JARS))
    .filter((name) => needed.test(name))
    .map((name) => join(JARS, name));
  // Debian's script of this name is tied to its own folders.
  const start = `#!/bin/sh\nexec java -Xmx96m -cp ${jars.join(':')} org.apache.zookeeper.server.quorum.QuorumPeerMain "$2"\n`;
  const spec = { name: 'zookeeper', debianStable: true, paths: jars, files: { '/usr/local/bin/zkServer.sh': start } };
  return javaImage(droppingRoot('zookeeper', 1000, spec));
}
