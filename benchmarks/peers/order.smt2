; tests/cases/arithmetic/order.vsm as Horn clauses, in cents. Only its stated properties are asked.
(set-logic HORN)
(declare-fun open (Int Int Int Int) Bool)
(declare-fun closed (Int Int Int Int) Bool)

(assert (forall ((total Int)) (=> (<= 0 total 100000000000) (open total 0 0 0))))
; hold, release, capture, refund, close
(assert (forall ((total Int) (held Int) (paid Int) (refunded Int) (amount Int))
  (=> (and (open total held paid refunded) (<= 0 amount (- total paid held))) (open total (+ held amount) paid refunded))))
(assert (forall ((total Int) (held Int) (paid Int) (refunded Int) (amount Int))
  (=> (and (open total held paid refunded) (<= 0 amount held)) (open total (- held amount) paid refunded))))
(assert (forall ((total Int) (held Int) (paid Int) (refunded Int) (amount Int))
  (=> (and (open total held paid refunded) (<= 0 amount held)) (open total (- held amount) (+ paid amount) refunded))))
(assert (forall ((total Int) (held Int) (paid Int) (refunded Int) (amount Int))
  (=> (and (open total held paid refunded) (<= 0 amount (- paid refunded))) (open total held paid (+ refunded amount)))))
(assert (forall ((total Int) (held Int) (paid Int) (refunded Int))
  (=> (and (open total held paid refunded) (= held 0)) (closed total held paid refunded))))

; The invariants, and the effect's contract
(assert (forall ((total Int) (held Int) (paid Int) (refunded Int))
  (=> (and (open total held paid refunded) (not (<= refunded paid total))) false)))
(assert (forall ((total Int) (held Int) (paid Int) (refunded Int))
  (=> (and (closed total held paid refunded) (not (and (<= refunded paid total) (= held 0)))) false)))
(assert (forall ((total Int) (held Int) (paid Int) (refunded Int) (amount Int))
  (=> (and (open total held paid refunded) (<= 0 amount (- paid refunded)) (> (+ refunded amount) total)) false)))
(check-sat)
