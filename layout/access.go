package layout

// ACLsKey returns the key of the cluster's saved ACLs.
func ACLsKey(cluster string) string { return CatalogPrefix + cluster + "/access/acls.json" }

// QuotasKey returns the key of the cluster's saved client quotas.
func QuotasKey(cluster string) string { return CatalogPrefix + cluster + "/access/quotas.json" }
