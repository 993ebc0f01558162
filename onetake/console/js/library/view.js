// Every asset, by its published poster.

import { get } from "../api.js";
import { h } from "../dom.js";
import { thumbnail } from "../media.js";
import { go, links } from "../routes.js";
import { mayWrite, session } from "../session.js";
import { Resource } from "../tasks.js";
import { joined } from "../units.js";
import { empty, linkButton, loaded, pageHeader, pager, textFilter } from "../widgets.js";
import { nameOf } from "../words.js";

const ASSETS_PER_PAGE = 48;

export function libraryView({ account, after }) {
  const page = new Resource(() => get("v1/assets", { account, after, limit: ASSETS_PER_PAGE }));
  const { operator } = session.caller;
  const tile = ({ asset, account: owner, published }) =>
    h(
      "li",
      h(
        "a.card.flush",
        { href: links.asset(asset, owner) },
        thumbnail(
          Object.values(published).flatMap((set) => set.outputs),
          640,
        ),
        h("strong.clipped", asset),
        h("small.clipped", joined(operator && owner, ...Object.keys(published).map(nameOf))),
      ),
    );
  const grid = ({ assets, next }) => [
    assets.length
      ? h("ul.assets", assets.map(tile))
      : empty(
          "library",
          "Nothing is published yet",
          "Give a job an asset name. Its result appears here once it has passed its checks.",
          mayWrite() && linkButton("Start a job", links.form(), "primary"),
        ),
    pager(
      after && links.library({ account }),
      next && links.library({ account, after: next }),
      "More assets",
    ),
  ];
  return () => [
    pageHeader("Library", "What is published. Only results that passed their checks get here."),
    operator &&
      h(
        "div.filters",
        textFilter("Account", account, "Exact name", (name) =>
          go(links.library({ account: name })),
        ),
      ),
    loaded(page, grid),
  ];
}
