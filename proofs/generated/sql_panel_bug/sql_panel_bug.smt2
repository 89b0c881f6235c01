; The proof of `SqlPanelBug`. It holds if every check is unsat.

; `run_query` from `Editor` keeps invariant `no_stale_rows`
(set-logic QF_LIA)
(declare-const text.len__!2 Int)
(assert (<= 0 text.len__!2 4096))
(declare-const is_running!4 Bool)
(declare-const $1 Bool)
(assert (= $1 (and (not is_running!4) (not (<= text.len__!2 0)))))
(declare-const rows.is_some__!5 Bool)
(declare-const $2 Bool)
(assert (= $2 (and rows.is_some__!5 $1)))
(declare-const $3 Bool)
(assert (= $3 (and is_running!4 rows.is_some__!5)))
(declare-const $4 Bool)
(assert (= $4 (and (not $3) $2)))
(assert $4)
(check-sat)
(reset)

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
(declare-const rows.is_some__!5 Bool)
(declare-const $2 Bool)
(assert (= $2 (and (not rows.is_some__!5) $1)))
(declare-const $3 Bool)
(assert (= $3 (and (not is_running!4) (not rows.is_some__!5) (not $2) (= text.len__!2 1))))
(assert $3)
(check-sat)
(reset)

; `query_finished` from `Editor` is step 5 of a run that meets reachable `shows_rows`
(set-logic QF_LIA)
(assert (not true))
(check-sat)
(reset)
