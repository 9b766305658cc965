package azure

import (
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

// serviceVersion replaces the SDK's own, which is the newest, and reaches some regions months after the SDK does.
// The newest feature that this package uses is the Cold tier, of 2021-12-02.
const serviceVersion = "2023-11-03"

// versionPolicy stands in for the SDK's APIVersion option, which its blob clients refuse.
type versionPolicy struct{}

func (versionPolicy) Do(request *policy.Request) (*http.Response, error) {
	// The SDK spells it so, and Set would add a second header.
	request.Raw().Header["x-ms-version"] = []string{serviceVersion}
	return request.Next()
}
