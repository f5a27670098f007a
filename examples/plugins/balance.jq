# An oracle: no payment leaves more than the 100 that an account starts with.
{id} + if .request == "hello" then
  {protocol: 1, name: "balance", version: 1, oracle: {}}
else
  ([.messages[] | select(.from == "server") | .fields[] | select(.name == "balance") | .int] | max) as $most
  | if $most > 100
    then {verdict: "fail", cause: "a payment raises the balance", detail: "The balance became \($most).", cwe: 839}
    else {verdict: "pass"}
    end
end
