package remote

// adviceError is a failure that a change to the store's URL may mend.
type adviceError struct {
	cause  error
	advice string
}

// WithAdvice adds to err what to change in the store's URL.
func WithAdvice(err error, advice string) error { return &adviceError{cause: err, advice: advice} }

func (e *adviceError) Error() string { return e.cause.Error() + "; " + e.advice }

func (e *adviceError) Unwrap() error { return e.cause }

// Advice is for callers that show a failure and its cure apart.
func (e *adviceError) Advice() string { return e.advice }
