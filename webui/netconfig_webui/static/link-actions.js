// What can be done to a link, besides editing it.

import { call } from "./api.js";
import { askAbout, askToExtend } from "./dialogs.js";
import { toast } from "./dom.js";
import { linkFacts, linkName } from "./format.js";

export class LinkActions {
  // `sliver` is for an administrator to name. `done` is called after a change.
  constructor(link, sliver, done) {
    Object.assign(this, { link, sliver, done, name: linkName(link), path: `/links/${link.id}` });
  }

  extend() {
    const send = async (query, body, revision) => {
      const change = await call("POST", `${this.path}/refresh`, { sliver: this.sliver, ...query }, body, revision);
      return change.links[0];
    };
    askToExtend(this.name, this.subject(), send, this.done);
  }

  reset() {
    const question = { title: `Reset ${this.name}?`, text: "Its counters, charts and fidelity verdict start again.", confirm: "Reset" };
    this.confirm(question, "POST", "/reset", `Reset ${this.name}`);
  }

  delete(question, outcome) {
    this.confirm(question, "DELETE", "", outcome);
  }

  confirm(question, method, suffix, outcome) {
    askAbout(this.subject(), question, async (revision) => {
      await call(method, this.path + suffix, { sliver: this.sliver }, undefined, revision);
      toast(outcome);
      this.done();
    });
  }

  subject() {
    return { seen: this.link, facts: linkFacts, read: () => call("GET", this.path, { sliver: this.sliver }) };
  }
}
