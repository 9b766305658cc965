package s3

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/remote"
)

func (s *service) Lifecycle(ctx context.Context, prefix, _ string) (store.Lifecycle, error) {
	versioning, err := s.client.Get().GetBucketVersioning(ctx, &s3.GetBucketVersioningInput{Bucket: s.bucket})
	if err != nil && !isNotImplemented(err) {
		return store.Lifecycle{}, translate(err)
	}
	l := store.Lifecycle{Versioning: err == nil && versioning.Status == types.BucketVersioningStatusEnabled}
	settings, err := s.client.Get().GetBucketLifecycleConfiguration(ctx, &s3.GetBucketLifecycleConfigurationInput{Bucket: s.bucket})
	if api, ok := errors.AsType[smithy.APIError](err); ok && api.ErrorCode() == "NoSuchLifecycleConfiguration" {
		return l, nil
	} else if isNotImplemented(err) {
		l.RulesUnseen = true // The service may have rules of another kind.
		return l, nil
	} else if err != nil {
		return l, translate(err)
	}
	for _, rule := range settings.Rules {
		all, some := ruleCovers(rule, prefix)
		l.VersionsExpire = l.VersionsExpire || all && expiresVersions(rule)
		if some && removes(rule) {
			l.Removing = append(l.Removing, cmp.Or(aws.ToString(rule.ID), "with no id"))
		}
	}
	return l, nil
}

func isNotImplemented(err error) bool {
	failure, ok := errors.AsType[*remote.StatusError](translate(err))
	return ok && failure.Status == http.StatusNotImplemented
}

// ruleCovers takes a rule for tags to reach nothing, since objects get none.
func ruleCovers(rule types.LifecycleRule, prefix string) (all, some bool) {
	filter := cmp.Or(rule.Filter, &types.LifecycleRuleFilter{})
	and := cmp.Or(filter.And, &types.LifecycleRuleAndOperator{})
	if rule.Status != types.ExpirationStatusEnabled || filter.Tag != nil || len(and.Tags) > 0 {
		return false, false
	}
	rulePrefix := cmp.Or(filter.Prefix, and.Prefix, rule.Prefix) //nolint:staticcheck // old rules have only this prefix
	all, some = remote.RuleCovers(aws.ToString(rulePrefix), prefix)
	size := cmp.Or(filter.ObjectSizeGreaterThan, filter.ObjectSizeLessThan, and.ObjectSizeGreaterThan, and.ObjectSizeLessThan)
	return all && size == nil, some
}

// expiresVersions refuses a rule that spares the newest versions: a deleted object has only one.
func expiresVersions(rule types.LifecycleRule) bool {
	e := rule.NoncurrentVersionExpiration
	return e != nil && aws.ToInt32(e.NewerNoncurrentVersions) == 0
}

func removes(rule types.LifecycleRule) bool {
	e := rule.Expiration
	expires := e != nil && (aws.ToInt32(e.Days) > 0 || e.Date != nil)
	return expires || slices.ContainsFunc(rule.Transitions, func(t types.Transition) bool {
		return t.StorageClass == types.TransitionStorageClassGlacier || t.StorageClass == types.TransitionStorageClassDeepArchive
	})
}
