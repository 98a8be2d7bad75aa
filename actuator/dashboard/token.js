// The token. It stays in its field: it is in no request's URL and in no storage.

let tokenSent = ""; // with the request for the last data

const token = () => byId("token").value.trim();

// tokenState is "" if there is no token, or the app has yet to judge it. With none in the
// field, the browser or a proxy may have sent it as a password.
const tokenState = () => (token() !== tokenSent ? "" : app.unlocked ? "accepted" : token() ? "wrong" : "");

const whyLocked = (what) => (app.hasToken
  ? `Enter the token at the top of the page to see ${what}.`
  : `It takes a token to see ${what}, and the app has none: set POOLFX_ACTUATOR_TOKEN.`);

const hiddenError = () => (app.unlocked ? "" : whyLocked("the error"));

// takeTokenFromLink reads a link that ends in #token=…, a part that browsers do not send. It
// takes that out of the address bar, from where it would be copied and bookmarked.
function takeTokenFromLink() {
  // A token may have a plus, which stands for a space only in forms.
  const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (given === null) return;
  byId("token").value = given;
  history.replaceState(null, "", location.href.split("#")[0]);
}
