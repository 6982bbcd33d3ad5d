// Markdown as elements. markdown-it only parses: no string is ever read as HTML.

import { h } from "./dom.js";
import MarkdownIt from "./markdown-it.min.js";

const SCHEMES = /^(https?:\/\/|mailto:|tel:)/i;
const TAGS = new Set("p ul ol li blockquote strong em s table thead tbody tr th td".split(" "));
const SHORT = 1000; // characters of an open block that are parsed again for every piece
const GROWTH = 1.1; // a longer one is parsed again when it has grown by this factor

const parser = new MarkdownIt({ html: false, linkify: true });
parser.validateLink = () => true; // `link` decides, so that a refused link still shows its words

function link(href) {
  if (!SCHEMES.test(href)) return h("span");
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" });
}

/** The element that an opening token begins. */
function container(token) {
  if (token.type === "link_open") return link(token.attrGet("href"));
  if (token.type === "heading_open") return h(token.tag < "h3" ? "h3" : "h4");
  if (token.hidden || !TAGS.has(token.tag)) return h("span");
  const alignment = token.attrGet("style")?.split(":")[1];
  return h(token.tag, {
    start: token.attrGet("start"),
    "data-align": alignment,
    dir: token.level === 0 && "auto",
    tabindex: token.tag === "table" && 0, // a wide one scrolls
  });
}

/** An image is never fetched, since its address could carry the chat away. It becomes a link. */
function image(token, parent) {
  const node = parent.closest("a") ? h("span") : link(token.attrGet("src"));
  node.append(token.content || "Image");
  return node;
}

function leaf(token, parent) {
  switch (token.type) {
    case "code_inline":
      return h("code", {}, token.content);
    case "fence":
    case "code_block":
      return h("pre", {}, token.content);
    case "softbreak":
    case "hardbreak":
      return h("br");
    case "hr":
      return h("hr");
    case "image":
      return image(token, parent);
    default:
      return token.content;
  }
}

function build(tokens, root) {
  let parent = root;
  for (const token of tokens) {
    if (token.nesting > 0) parent = parent.appendChild(container(token));
    else if (token.nesting < 0) parent = parent.parentNode;
    else if (token.type === "inline") build(token.children, parent);
    else parent.append(leaf(token, parent));
  }
  return root;
}

/** The top-level blocks of `source`: the element of each, and the line on which it begins. */
function blocksOf(source) {
  const tokens = parser.parse(source, {});
  const starts = tokens.filter((token) => token.level === 0 && token.nesting >= 0);
  const nodes = [...build(tokens, h("div")).children];
  return nodes.map((node, index) => ({ node, line: starts[index].map[0] }));
}

/**
 * A `div.markdown` that shows `text`. `node.show(text)` replaces the text, and `node.add(piece)`
 * lengthens it. Adding parses only the blocks that may still change, so a stream takes linear time.
 */
export function markdown(text = "") {
  const node = h("div.markdown");
  let whole = null; // what `show` was given, until something is added
  let closed = 0; // how many blocks no later text can change
  let open = ""; // the source of the others
  let parsed = 0; // how much of that has been parsed

  /** Leaves equal blocks alone, so that a selection or the focus in them survives. */
  function draw() {
    const blocks = blocksOf(open);
    blocks.forEach((block, index) => {
      const old = node.children[closed + index];
      if (!old) node.append(block.node);
      else if (!old.isEqualNode(block.node)) old.replaceWith(block.node);
    });
    while (node.children.length > closed + blocks.length) node.lastChild.remove();

    // Only a whole line says that a new block has begun: "2" may yet become "2." of a list.
    const lines = open.split(/\r\n?|\n/);
    const last = blocks.findLastIndex((block) => block.line < lines.length - 1);
    if (last > 0) {
      closed += last;
      open = lines.slice(blocks[last].line).join("\n");
    }
    parsed = open.length;
  }

  function addUnparsed(piece) {
    let end = node.lastElementChild;
    while (end?.lastChild?.matches?.("ul, ol, li, p, tbody, tr, td")) end = end.lastChild;
    end?.append(piece);
  }

  node.add = (piece) => {
    whole = null;
    open += piece;
    if (open.length < SHORT || open.length > parsed * GROWTH) draw();
    else addUnparsed(piece);
  };
  node.show = (source) => {
    if (source === whole) return;
    whole = source;
    open = source;
    closed = 0;
    draw();
  };
  node.show(text);
  return node;
}
