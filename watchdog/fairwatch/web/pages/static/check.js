// A change of language takes along what was typed. It is posted, since seeds must stay out of URLs.

for (const link of document.querySelectorAll("a.language")) {
  link.addEventListener("click", (event) => {
    const form = Object.assign(document.createElement("form"), { method: "post", hidden: true });
    for (const { name, value } of document.querySelectorAll(".field [name]:not([type=file])")) {
      if (value) form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
    }
    if (!form.length) return;
    event.preventDefault();
    // One bet is judged again, in the new language. A history's file cannot be sent again.
    const url = new URL(link.href);
    if (!document.querySelector("[data-answered]")) url.searchParams.set("draft", "1");
    form.action = url;
    document.body.append(form);
    form.submit();
  });
}
