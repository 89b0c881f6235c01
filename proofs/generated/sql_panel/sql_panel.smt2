; The proof of `SqlPanel`. It holds if every check is unsat.

; `start` is step 1 of a run that meets reachable `shows_rows`
(set-logic QF_LIA)
(assert (not true))
(check-sat)
(reset)

; `open_editor` from `Tables` is step 2 of a run that meets reachable `shows_rows`
(set-logic QF_LIA)
(assert (not true))
(check-sat)
(reset)

; `type_query` from `Editor` is step 3 of a run that meets reachable `shows_rows`
(set-logic QF_LIA)
(assert (not true))
(check-sat)
(reset)

; `run_query` from `Editor` is step 4 of a run that meets reachable `shows_rows`
(set-logic QF_LIA)
(declare-const text.len__!2 Int)
(assert (<= 0 text.len__!2 4096))
(declare-const is_running!4 Bool)
(declare-const $1 Bool)
(assert (= $1 (and (not is_running!4) (not (<= text.len__!2 0)))))
(declare-const $2 Bool)
(assert (= $2 (and (not is_running!4) (not $1) (= text.len__!2 1))))
(assert $2)
(check-sat)
(reset)

; `query_finished` from `Editor` is step 5 of a run that meets reachable `shows_rows`
(set-logic QF_LIA)
(assert (not true))
(check-sat)
(reset)
