"use strict";
const [user, day, silent] = ["user", "day", "silent"].map((id) => document.getElementById(id));
const timelines = [...document.querySelectorAll("[data-day]")];

function show() {
  for (const one of timelines) one.hidden = one.dataset.user !== user.value || one.dataset.day !== day.value;
  document.body.classList.toggle("every-event", Boolean(silent.value));
}

// Offer the days on which this user has events, and stay on the same day if it is one of them.
function chooseUser(wanted) {
  const days = timelines.filter((one) => one.dataset.user === user.value).map((one) => one.dataset.day);
  day.replaceChildren(...[...days].sort().map((name) => new Option(name)));
  day.value = days.includes(wanted) ? wanted : days[0];
  show();
}

user.addEventListener("change", () => chooseUser(day.value));
day.addEventListener("change", show);
silent.addEventListener("change", show);
addEventListener("pageshow", () => {
  user.value = timelines[0]?.dataset.user;
  chooseUser();
});
