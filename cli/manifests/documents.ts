/** From a file's text to its documents, divided as kubectl divides them. */
import { Document, parseDocument } from 'yaml';
import { InvalidValue } from '../../shared/values/errors.ts';
import { expand } from './expand-aliases.ts';
import type { TextFile } from './files.ts';
import { DIALECT } from './yaml-dialect.ts';

export interface SourceDocument {
  /** Names the file, the line and the document, for a message. */
  place: string;
  /** The document's original text, if it was written in YAML. */
  text?: string;
  /** Without aliases and merge keys. Undefined if there are only comments. */
  tree?: Document;
}

export interface Parsed {
  documents: SourceDocument[];
  errors: string[];
}

const HINTS: [sign: RegExp, hint: string][] = [
  [/^```/m, 'Remove the lines with ```'],
  [/^\s*\/\//m, 'JSON has no comments: remove the lines with //'],
  [/\u00A0/, 'It holds no-break spaces: replace them with plain ones'],
  [/\{\{-? *[.$a-z]/, 'If it is a template, render it first: helm template … | podtls inject -f -'],
];

export function parseFile({ name, text }: TextFile): Parsed {
  // Files joined with cat carry byte order marks in the middle.
  const clean = text.replace(/\r\n?/g, '\n').replace(/^\uFEFF|^%YAML .*/gm, '');
  const json = splitJson(clean);
  const parsed: Parsed = { documents: [], errors: [] };
  let line = 1;
  let count = 0;
  for (const piece of json ?? clean.split(/^---(?=\s|$)/m)) {
    const source = piece.endsWith('\n') ? piece : `${piece}\n`;
    const tree = parseDocument(source, DIALECT);
    const [error] = tree.errors;
    const isEmpty = !error && (tree.contents === null || String(tree.contents) === 'null');
    if (!isEmpty) count++;
    const offset = error?.pos[0] ?? tree.contents?.range[0];
    const place = `${name}:${line + lineBreaks(piece.slice(0, offset))}, document ${count}`;
    line += lineBreaks(piece);
    try {
      if (error) throw new InvalidValue(`not valid YAML or JSON: ${error.message}${hintFor(piece)}`);
      if (json) parsed.documents.push({ place, tree: new Document(tree.toJS(), DIALECT) });
      else if (!isEmpty) {
        expand(tree);
        parsed.documents.push({ place, text: source, tree });
      } else if (source.includes('#')) parsed.documents.push({ place, text: source });
    } catch (cause) {
      if (!(cause instanceof InvalidValue)) throw cause;
      parsed.errors.push(`${place}: ${cause.message}`);
    }
  }
  return parsed;
}

/** The objects of a JSON stream, such as jq writes. Undefined for any other text. */
function splitJson(text: string): string[] | undefined {
  if (!/^\s*\{/.test(text)) return undefined;
  const pieces: string[] = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of text.matchAll(/"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|[{}]/g)) {
    if (token === '{') depth++;
    if (token !== '}' || --depth > 0) continue;
    pieces.push(text.slice(start, index + 1));
    start = index + 1;
  }
  return text.slice(start).trim() === '' && pieces.every(isJson) ? pieces : undefined;
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function hintFor(text: string): string {
  const hint = HINTS.find(([sign]) => sign.test(text));
  return hint ? `. ${hint[1]}` : '';
}

function lineBreaks(text: string): number {
  return text.split('\n').length - 1;
}
