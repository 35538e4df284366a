/** Writes out aliases and merge keys, so that a change to one container does not reach another that shares its anchor. */
import {
  type Alias,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  type Node,
  Pair,
  visit,
  YAMLMap,
  YAMLSeq,
} from 'yaml';
import { InvalidValue } from '../../shared/values/errors.ts';

const MAX_COPIED_NODES = 100_000;

export function expand(document: Document): void {
  const nodes = anchoredNodes(document);
  let copied = 0;

  function copy(node: unknown, within: Node[]): unknown {
    if (within.length > 0 && ++copied > MAX_COPIED_NODES) {
      throw new InvalidValue(`its aliases expand to more than ${MAX_COPIED_NODES} values: use fewer`);
    }
    if (isAlias(node)) {
      const anchored = nodes.get(node);
      if (!anchored) throw new InvalidValue(`the alias *${node.source} has no anchor before it in the same document`);
      if (within.includes(anchored)) throw new InvalidValue(`the anchor &${node.source} contains itself`);
      return Object.assign(copy(anchored, [...within, anchored]) as Node, commentsOf(node));
    }
    if (isScalar(node)) return Object.assign(node.clone(), { anchor: undefined });
    if (!isMap(node) && !isSeq(node)) return node;
    const items = isMap(node) ? copyPairs(node, within) : node.items.map((item) => copy(item, within));
    return Object.assign(isMap(node) ? new YAMLMap() : new YAMLSeq(), commentsOf(node), { flow: node.flow, items });
  }

  /** As in Kubernetes, and against the YAML standard, a merge overrides the keys that stand before it. */
  function copyPairs(map: YAMLMap, within: Node[]): Pair[] {
    const pairs = map.items.flatMap(({ key, value }) =>
      isScalar(key) && key.value === '<<' && key.type === 'PLAIN'
        ? mergedPairs(copy(value, within))
        : [new Pair(copy(key, within), copy(value, within))],
    );
    return [...new Map(pairs.map((pair) => [String(pair.key), pair])).values()];
  }

  document.contents = copy(document.contents, []) as Node;
}

function mergedPairs(value: unknown): Pair[] {
  const maps = isSeq(value) ? value.items.toReversed() : [value];
  if (!maps.every(isMap)) throw new InvalidValue('the merge key << takes a map, or a list of maps');
  return maps.flatMap(({ items }) => items);
}

function anchoredNodes(document: Document): Map<Alias, Node | undefined> {
  const anchors = new Map<string, Node>();
  const nodes = new Map<Alias, Node | undefined>();
  visit(document, (_key, node) => {
    if (isAlias(node)) nodes.set(node, anchors.get(node.source));
    else if (isNode(node) && node.anchor) anchors.set(node.anchor, node);
  });
  return nodes;
}

function commentsOf({ comment, commentBefore, spaceBefore }: Node): object {
  return { comment, commentBefore, spaceBefore };
}
