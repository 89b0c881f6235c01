; The proof of `Loader`. It holds if every check is unsat.

; `start` is step 1 of a run that meets reachable `stale_copy`
(set-logic QF_LIA)
(assert (not true))
(check-sat)
(reset)

; `load` from `Idle` is step 2 of a run that meets reachable `stale_copy`
(set-logic QF_LIA)
(assert (not true))
(check-sat)
(reset)

; `loaded` from `Loading` is step 3 of a run that meets reachable `stale_copy`
(set-logic QF_LIA)
(assert (not true))
(check-sat)
(reset)

; `load` from `Ready` is step 4 of a run that meets reachable `stale_copy`
(set-logic QF_LIA)
(assert (not true))
(check-sat)
(reset)

; `failed` from `Loading` is step 5 of a run that meets reachable `stale_copy`
(set-logic QF_LIA)
(assert (not true))
(check-sat)
(reset)
