import { join } from 'node:path';

/**
 * An esbuild plug-in for the Kubernetes client, whose entry point loads far more than we use. It relies on that
 * package's file layout, which any release may change, so package.json pins it exactly.
 */
export const leanImports = {
  name: 'lean-imports',
  setup(build) {
    // KubeConfig imports the index of every generated API class. They only declare, but the package does not say so.
    build.onResolve({ filter: /^\..*\.js$/ }, ({ path, resolveDir }) => {
      const file = join(resolveDir, path);
      return /client-node[\\/]dist[\\/]gen[\\/]/.test(file) ? { path: file, sideEffects: false } : undefined;
    });

    // It also imports node-fetch for those classes, which makes Node 24 print a deprecation warning at each start.
    build.onResolve({ filter: /^node-fetch$/ }, ({ path }) => ({ path, namespace: 'lean' }));
    build.onLoad({ filter: /^node-fetch$/, namespace: 'lean' }, () => ({
      contents: `function absent() { throw new Error('node-fetch is not bundled: use kube/transport.ts'); }
        export { absent as default, absent as Headers };`,
    }));
  },
};
