//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"golang.org/x/sync/errgroup"
)

const (
	putsAtOnce = 4
	unsigned   = "UNSIGNED-PAYLOAD"
)

// putFiles is the floor that uploaders are held against: one HTTP/1.1 request
// for each file, with no checksum, no parts and no retry.
func putFiles(ctx context.Context, url string, names []string) error {
	transport := &http.Transport{TLSClientConfig: &tls.Config{}, MaxIdleConnsPerHost: putsAtOnce}
	puts, ctx := errgroup.WithContext(ctx)
	puts.SetLimit(putsAtOnce)
	for _, name := range names {
		puts.Go(func() error { return putFile(ctx, transport, url+"/"+name, name) })
	}
	return puts.Wait()
}

func putFile(ctx context.Context, transport http.RoundTripper, url, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, url, file)
	if err != nil {
		return err
	}
	request.ContentLength = info.Size()
	request.Header.Set("X-Amz-Content-Sha256", unsigned)
	keys := aws.Credentials{AccessKeyID: os.Getenv("AWS_ACCESS_KEY_ID"), SecretAccessKey: os.Getenv("AWS_SECRET_ACCESS_KEY")}
	if err := v4.NewSigner().SignHTTP(ctx, keys, request, unsigned, "s3", region, time.Now()); err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("PUT %s: %s", url, response.Status)
	}
	return nil
}
